C_TESTS += \
	tests/unit/writes/test_journal \
	tests/unit/writes/test_replay_stage \
	tests/unit/writes/test_unstable
