#!/bin/sh
# Builds and runs a program ($1) against each installed library (in $2), as a user would: through pkg-config.
# shellcheck disable=SC2046
set -eu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PKG_CONFIG_PATH="$2/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"

$CC "$1" -o "$work/default" $($PKG_CONFIG --cflags --libs ipusim) -Wl,-rpath,"$2" -lm
"$work/default"

if [ -f "$2/libipusim.a" ]; then
    $CC "$1" -o "$work/static" $($PKG_CONFIG --cflags --libs --static ipusim | sed "s|-lipusim|$2/libipusim.a|")
    "$work/static"
fi
