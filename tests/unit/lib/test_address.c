/* Tests the parsing and comparison of socket addresses. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "proxy/lib/address.h"

static union address
parsed(const char *text, uint16_t port)
{
	union address address;

	assert_true(address_parse(&address, text));
	address_set_port(&address, port);
	assert_int_equal(address_port(&address), port);
	return address;
}

static void
equality_ignores_ports_but_not_zones(void **state)
{
	union address v4 = parsed("192.0.2.1", 1), mapped = parsed("::ffff:192.0.2.1", 2);
	union address here = parsed("fe80::1%1", 1), there = parsed("fe80::1%2", 1);

	(void)state;
	assert_true(address_equal(&v4, &mapped));
	assert_false(address_equal(&here, &there));
	assert_false(address_equal(&v4, &here));
}

static void
only_loopback_addresses_are_loopback(void **state)
{
	union address yes[] = { parsed("127.9.9.9", 0), parsed("::1", 0) };
	union address no[] = { parsed("128.0.0.1", 0), parsed("::7f00:1", 0) };

	(void)state;
	assert_true(address_is_loopback(&yes[0]) && address_is_loopback(&yes[1]));
	assert_false(address_is_loopback(&no[0]) || address_is_loopback(&no[1]));
}

static void
names_and_short_forms_do_not_parse(void **state)
{
	char text[ADDRESS_TEXT_SIZE];
	union address address;

	(void)state;
	assert_false(address_parse(&address, "localhost"));
	assert_false(address_parse(&address, "127.1"));
	assert_false(address_parse(&address, "fe80::1%"));
	assert_string_equal(address_format(&address, text), "");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equality_ignores_ports_but_not_zones),
		cmocka_unit_test(only_loopback_addresses_are_loopback),
		cmocka_unit_test(names_and_short_forms_do_not_parse),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
