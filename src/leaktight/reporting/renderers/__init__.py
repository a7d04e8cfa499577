"""One module per output format. Each renders a `Document` or a `ReportData`."""
