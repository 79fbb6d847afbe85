# Runs a compiler wrapper or ar, and if that succeeds leaves three files in a folder: the call, its
# variables, and the headers that it read. The lines above set program and records.

compiles= preprocesses= lists= listed= previous=
for argument; do
    case $previous$argument in
    -c) compiles=yes ;;
    -MF?*) listed=${argument#-MF} ;;
    -MD | -MMD | -Wp,-M*) lists=yes ;;
    *.c | *.cc | *.cpp | *.cxx | *.c++ | *.C | *.S | *.h | *.hpp | *.hxx) preprocesses=yes ;;
    esac
    if [ "$argument" = -MF ]; then previous=-MF; else previous=; fi
done

record=$(mktemp "$records/XXXXXXXX")
if [ -z "$compiles" ] || [ -z "$preprocesses" ]; then
    "$program" "$@" || exit
elif [ "$lists" ]; then
    "$program" "$@" -MD || exit
    # Ninja removes the file once it has read it.
    if [ -f "$listed" ]; then cp "$listed" "$record.d"; fi
else
    "$program" "$@" -MD -MF "$record.d" || exit
fi
env -0 >"$record.env"
printf '%s\0' "$PWD" "$0" "$@" >"$record.call"
