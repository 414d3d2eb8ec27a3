"""`make services`: OpenSearch and MongoDB on loopback, for the demo with real servers."""

import signal
import sys
from contextlib import suppress

from .mongodb import mongodb_server
from .opensearch import opensearch_server


def main():
    # Leaving by an exception is what stops the servers and removes their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting the servers. The first start downloads them.", file=sys.stderr)
    with (
        suppress(KeyboardInterrupt),
        opensearch_server() as search,
        mongodb_server() as mongodb,
    ):
        print(
            "They have no logins, and lose their data when you press Ctrl-C. In another terminal:",
            file=sys.stderr,
        )
        print(f"export N3C_SEARCH__URL={search.url}")
        print(f"export N3C_BIOMARKERS__MONGODB_URL={mongodb.url}")
        print("make demo DEMO=$(mktemp -d)", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
