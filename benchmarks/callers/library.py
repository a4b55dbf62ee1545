"""Call the Python API once, for the project in the working directory. Usage: library.py OPERATION [ARGUMENT...]"""

import sys

import readiness

operation, *arguments = sys.argv[1:]
match operation:
    case "check":
        print(f" {readiness.check(arguments[1:], contract=arguments[0]).counts.kept:,} kept")
    case "ingest" | "report":
        print(f" {getattr(readiness.open()['events'], operation)().counts.kept:,} kept")
    case "export":
        print(f"{readiness.open()['events'].export('kept.parquet').rows:,}")
    case "explain":
        print(readiness.open()["events"].explain(*arguments).status)
    case "verify":
        print("OK" if readiness.open().verify().ok else "damaged")
