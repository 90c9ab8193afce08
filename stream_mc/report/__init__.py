"""Everything that is drawn: the HTML report, the terminal plot and the demo's figure."""
