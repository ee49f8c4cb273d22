"""The live window. It uses Tk, since the OpenCV that runs on a drone has no windows."""

import time
from collections import deque

import cv2
import numpy as np

from toolkit.base.errors import ToolkitError
from toolkit.base.images import encode_image
from toolkit.camera.sources.source import Frame
from toolkit.datasets.capture.keys import HELP, KEYS, Key

_WIDTH_PX = 1280
_REDRAW_S = 1 / 15


class Preview:
    """Both views, the latest verdict and the keys. Raises ToolkitError where there is no screen."""

    def __init__(self, title: str) -> None:
        try:
            import tkinter
        except ImportError as error:
            raise ToolkitError(
                "Python lacks tkinter (on Debian and Ubuntu: apt install python3-tk)"
            ) from error
        try:
            self._window = tkinter.Tk()
        except tkinter.TclError as error:
            raise ToolkitError("there is no screen") from error
        self._keys: deque[Key] = deque()
        self._drawn = -np.inf
        self._width_px = min(_WIDTH_PX, self._window.winfo_screenwidth() - 40) // 2
        self._picture = tkinter.PhotoImage(master=self._window)
        self._status = tkinter.Label(
            self._window, font=("TkDefaultFont", 13), wraplength=2 * self._width_px - 20, height=4, fg="white"
        )
        tkinter.Label(self._window, image=self._picture, borderwidth=0).pack()
        self._status.pack(fill="x")
        tkinter.Label(self._window, text=HELP).pack()
        self._window.title(title)
        self._window.bind("<Key>", lambda event: self._press(event.char))
        self._window.protocol("WM_DELETE_WINDOW", lambda: self._keys.append(Key.QUIT))
        self.tell("Ready.")

    def show(self, frame: Frame) -> None:
        if time.monotonic() - self._drawn < _REDRAW_S:
            return
        height, width = frame.left.shape[:2]
        size_wh = (self._width_px, max(round(height * self._width_px / width), 1))
        views = [
            cv2.resize(view, size_wh, interpolation=cv2.INTER_AREA) for view in (frame.left, frame.right)
        ]
        self._picture.configure(data=encode_image(np.hstack(views), ".ppm"), format="PPM")
        self._window.update()
        self._drawn = time.monotonic()

    def tell(self, text: str, good: bool = True) -> None:
        self._status.configure(text=text, bg="#1b5e20" if good else "#b71c1c")
        self._window.update()

    def next_key(self) -> Key | None:
        self._window.update()
        return self._keys.popleft() if self._keys else None

    def close(self) -> None:
        self._window.destroy()

    def _press(self, character: str) -> None:
        key = KEYS.get(character.lower())
        if key and key not in self._keys:
            self._keys.append(key)
