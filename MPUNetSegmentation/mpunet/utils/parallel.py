"""Processing a study's sequences concurrently. NumPy, SciPy, ITK and zlib release the GIL."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor


def map_in_threads[T](function: Callable[[str], T], keys: Collection[str]) -> dict[str, T]:
    """Call a function for each key, in a thread pool.

    Args:
        function: Takes one key. Of several exceptions, the first in key order is raised.
        keys: Typically sequence keys.

    Returns:
        The results by key, in the order of `keys`.
    """
    with ThreadPoolExecutor() as pool:
        return dict(zip(keys, pool.map(function, keys), strict=True))
