EXTRA_DIST += README.md scripts .ci .clang-tidy .flake8 .shellcheckrc pyproject.toml
