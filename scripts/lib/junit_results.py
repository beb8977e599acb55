"""Prints a JUnit report as the result lines that scripts/test counts."""

import sys
from xml.etree import ElementTree


def result_line(case: ElementTree.Element) -> str:
    name = f"{case.get('classname', '').rpartition('.')[2]}::{case.get('name')}"
    if case.find("failure") is not None or case.find("error") is not None:
        return f"fail {name}"
    skipped = case.find("skipped")
    if skipped is not None:
        return f"skip {name}: {' '.join(skipped.get('message', '').split())}"
    return f"pass {name}"


if __name__ == "__main__":
    for testcase in ElementTree.parse(sys.argv[1]).iter("testcase"):
        print(result_line(testcase))
