"""Excel workbooks.

pz reads the XML itself. The libraries that are quick drop a cell's format, which is all that tells
the code 00042 from the number 42, and hold a whole sheet in memory.
"""
