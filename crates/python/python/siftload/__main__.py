"""The `siftload` command."""

import signal
import sys

from siftload import _native


def main(words: list[str] | None = None, cluster: object = None) -> None:
    # Python's own handler would keep Ctrl-C from the command.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    name = "siftload" if cluster is None else "python -m siftload.ray"
    sys.exit(_native.main([name, *(sys.argv[1:] if words is None else words)], cluster))


if __name__ == "__main__":
    main()
