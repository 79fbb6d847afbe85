#!/bin/sh
# lld for Mach-O. A file that was compiled for a later macOS than the link's may call that one's
# functions, and lld only warns of it. The link is then repeated, so that the result says what it needs.

lld=${0%/*}/real/ld64.lld
sdk= before_last= last=
for argument; do
    shift
    if [ "$before_last" = macos ]; then sdk=$argument; fi # -platform_version macos OLDEST SDK
    before_last=$last last=$argument
    case $argument in
    -w | -ld_classic | -ld_new | -ld64) ;; # the first hides that warning, and the rest are Xcode's
    *) set -- "$@" "$argument" ;;
    esac
done

{ said=$("$lld" "$@" 2>&1 >&3); code=$?; } 3>&1
case $said in *"which is newer than target minimum"*)
    floor=$(printf '%s\n' "$said" | sed -n 's/.* has version \([0-9.]*\), which is newer.*/\1/p' |
        sort -t . -k 1,1n -k 2,2n | tail -n 1)
    exec "$lld" "$@" -platform_version macos "$floor" "${sdk:-$floor}"
esac
if [ "$said" ]; then printf '%s\n' "$said" >&2; fi
exit $code
