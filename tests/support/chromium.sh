#!/bin/sh
# Starts $PGWAKE_CHROMIUM without the pop-ups of its address bar, which are web pages that each
# new window would load. Only one --disable-features counts, so they join Playwright's.
for argument; do
    shift
    case $argument in
    --disable-features=*) argument=$argument,WebUIOmniboxPopup,WebUIOmniboxAimPopup ;;
    esac
    set -- "$@" "$argument"
done
exec "$PGWAKE_CHROMIUM" "$@"
