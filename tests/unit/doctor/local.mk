C_TESTS += \
	tests/unit/doctor/test_autofs \
	tests/unit/doctor/test_checks

tests_unit_doctor_test_autofs_LDADD = $(DOCTOR_LIBS) $(CMOCKA_LIBS)
tests_unit_doctor_test_checks_LDADD = $(DOCTOR_LIBS) $(CMOCKA_LIBS)
