"""The worker's side of `environment.Worker`. Standard library only."""

import json
import sys
import traceback
from collections.abc import Callable
from typing import Any

from toolkit.base.errors import ToolkitError
from toolkit.segmentation.children import MEMORY_FIX, is_out_of_memory

MARK = "@bt "  # tells our lines from whatever libraries print


def tell(**message: Any) -> None:
    """Sends one message to the parent."""
    print(f"\n{MARK}{json.dumps(message)}", flush=True)


def serve(main: Callable[[dict[str, Any]], None]) -> None:
    """Calls `main` with the request on the command line, and reports what a user can mend."""
    try:
        main(json.loads(sys.argv[1]))
    except ToolkitError as error:
        tell(error=str(error))
    except Exception as error:
        if is_out_of_memory(error):
            tell(error=f"Mask R-CNN ran out of memory. {MEMORY_FIX}")
        else:
            place = traceback.extract_tb(error.__traceback__)[-1]
            tell(error=f"detectron2 failed at {place.filename}:{place.lineno}: {error!r}. Check --set.")
