check_PROGRAMS += tests/unit/doctor/test_judges
TESTS += tests/unit/doctor/test_judges
tests_unit_doctor_test_judges_CPPFLAGS = $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_doctor_test_judges_LDADD = $(DOCTOR_LIBS) $(CMOCKA_LIBS)
