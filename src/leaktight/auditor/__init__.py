"""`audit`: run the data checks, estimate their costs, and build the report and the repair command."""

from leaktight.auditor.report_builder import audit_dataset
from leaktight.rules.context import AuditOptions

__all__ = ["AuditOptions", "audit_dataset"]
