from tinysid.display.page import *  # noqa: F403
