"""What inputs and the date explain of a signal, so that the members can forecast the rest.

drivers → terms → regression → effects → rest
"""
