#!/bin/sh
# The shared library exports the public headers' functions, and nothing else.
set -eu

if [ -f .libs/libipusim.so ]; then
    symbols=$(nm -D --defined-only .libs/libipusim.so)
elif [ -f .libs/libipusim.dylib ]; then
    symbols=$(nm -gU .libs/libipusim.dylib | sed 's/ _/ /')
else
    echo "no shared library was built"
    exit 77
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Some linkers add these markers to every library.
echo "$symbols" | awk '$3 !~ /^(_init|_fini|_end|_edata|__bss_start)$/ { print $3 }' | sort >"$work/exported"
cat "${srcdir:?}"/include/ipusim/*.h | grep -v '^#' | tr '\n' ' ' | grep -o 'IPU_API [^(;]*(' |
    sed 's/.*[ *]\([a-z0-9_]*\)($/\1/' | sort >"$work/declared"
test -s "$work/declared"
diff -u "$work/declared" "$work/exported"
