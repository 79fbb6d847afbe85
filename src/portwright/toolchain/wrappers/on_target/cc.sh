# clang for one target, for a build that runs on this machine. The lines above set log_folder,
# keep_going, openmp and needs_warnings, and define `with_flags`, which starts its first argument
# with the compiler, the target's flags and its other arguments.

skipped= previous=
skip() { skipped="$skipped
$1"; }
add_fields() { printf '\0%s' "$@" >>"$record"; }
for argument; do
    shift
    case $previous$argument in
    # What describes this machine must not reach the target.
    -march=native | -mcpu=native | -mtune=native | --target=*) skip "$argument" ;;
    -target*?) skip "--target=$argument" ;;
    -[IL]/usr/include* | -[IL]/usr/lib* | -[IL]/usr/local/include* | -[IL]/usr/local/lib* | \
        -isystem/usr/include* | -isystem/usr/local/include* | -L/lib*) skip "$previous$argument" ;;
    --portwright-dropped=*) skip "${argument#*=}" ;;
    # A crash is explained from the debug information, which is moved out after the link.
    -g0 | -gsplit-dwarf*) skip "$argument" ;;
    -w | --no-warnings) if [ ! "$needs_warnings" ]; then set -- "$@" -w; fi ;;
    -fopenmp | -fopenmp=*) if [ "$openmp" ]; then set -- "$@" -fopenmp; else skip -fopenmp; fi ;;
    -lgomp) set -- "$@" ${openmp:+-lomp} ;;
    -I | -L | -isystem | -target) previous=$argument; continue ;;
    *) set -- "$@" $previous "$argument" ;;
    esac
    previous=
done

if [ ! -d "$log_folder" ]; then with_flags exec "$@"; fi
case $keep_going$0 in yes*gfortran) ;; yes*) set -- "$@" -ferror-limit=0 ;; esac
record=$(mktemp "$log_folder/XXXXXXXX")
for _ in 1 2 3 4 5 6; do
    with_flags command "$@" 2>"$record"
    code=$?
    [ $code = 0 ] && break
    # clang passes over `#pragma GCC target`, and then misses what that would have turned on.
    feature=$(sed -n "s/.*error: .* requires target feature '\([a-z0-9.-]*\)'.*/\1/p" "$record" | head -n 1)
    [ "$feature" ] && grep -qs 'pragma *GCC *target' -- "$@" || break
    set -- "$@" -Xclang -target-feature -Xclang "+$feature"
done
cat "$record" >&2
add_fields "$code" "$PWD" "$skipped" $# "$@"
with_flags add_fields "$@"
if [ $code = 0 ] || [ ! "$keep_going" ]; then exit $code; fi

# Go on with an empty file, unless this is a feature probe, which must see its own failure.
case "$PWD $*" in */CMakeFiles/CMakeScratch/* | */CMakeFiles/[0-9]* | *meson-private* | *conftest*) exit $code ;; esac
output= is_own= previous=
for argument; do
    case $previous$argument in
    -o?*) output=${argument#-o} ;;
    *.c | *.cc | *.cpp | *.cxx | *.[fF] | *.[fF]90)
        if [ "$argument" -ot "$0" ] || [ "$(wc -c <"$argument")" -ge 4096 ]; then is_own=yes; fi ;;
    esac
    if [ "$argument" = -o ]; then previous=-o; else previous=; fi
done
if [ "$is_own" ]; then
    : >"$log_folder.failed"
elif [ -e "$log_folder.failed" ] && grep -aqs "lld.*: error: " "$record"; then
    rm "$record" # the link lacks only what didn't compile
else
    exit $code
fi
if [ "$output" ]; then : >"$output"; fi
