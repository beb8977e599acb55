"""creators.py DIRECTORY...

Makes an entry "new" in each directory, all at once: a file by open(O_CREAT) in the first, a
directory in the second, and so on. Any error fails the program.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor


def create(index: int, directory: str) -> None:
    path = os.path.join(directory, "new")
    if index % 2 == 0:
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o666))
    else:
        os.mkdir(path)


def main() -> None:
    directories = sys.argv[1:]
    with ThreadPoolExecutor(len(directories)) as pool:
        results = [pool.submit(create, *item) for item in enumerate(directories)]
        print("started", flush=True)
    errors = [str(error) for result in results if (error := result.exception())]
    if errors:
        sys.exit("\n".join(errors))


if __name__ == "__main__":
    main()
