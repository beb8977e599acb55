"""Random calls through the proxy, checked against what the NAS says directly.

The seed fixes the calls and the delays that are drawn, but not how they interleave.
"""
