TESTS += %reldir%/exports.sh
EXTRA_DIST += %reldir%/exports.sh
