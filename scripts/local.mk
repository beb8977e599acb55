EXTRA_DIST += scripts .ci .clang-tidy .flake8 .shellcheckrc pyproject.toml
