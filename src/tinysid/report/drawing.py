from tinysid.display.drawing import *  # noqa: F403
