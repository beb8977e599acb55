#!/bin/sh
# Checks that the manual's lists of settings and metrics match the tables in the code.
for page in ${GENERATED_PAGES:?}; do
	doc/generate_reference "${srcdir:?}/$page" | diff -u "$srcdir/$page" - && continue
	echo "$page is out of date; run \"make update-docs\" in a build directory." >&2
	exit 1
done
