# Starts a Windows program with a pipe in place of each stream that is a file. Wine 8 can't describe
# a file that it did not open itself, and so Python would stop with "Invalid handle".
# The lines above set start, and commands to the input from which the user's shell reads.

if [ -f /proc/$$/fd/0 ]; then
    # cat would swallow the commands that follow.
    if [ /proc/$$/fd/0 -ef "$commands" ]; then exec "$0" "$@" </dev/null; fi
    cat | "$0" "$@"
elif [ -f /proc/$$/fd/1 ]; then
    errors=2
    if [ /proc/$$/fd/1 -ef /proc/$$/fd/2 ]; then errors=1; fi
    # The exit code comes back through descriptor 3.
    { code=$({ { "$0" "$@" 2>&$errors 3>&- 4>&-; echo $? >&3; } | cat >&4; } 3>&1); } 4>&1
    exit "$code"
elif [ -f /proc/$$/fd/2 ]; then
    { code=$({ { "$0" "$@" 2>&1 >&4 3>&- 4>&-; echo $? >&3; } | cat >&2; } 3>&1); } 4>&1
    exit "$code"
else
    exec "$start" "$@"
fi
