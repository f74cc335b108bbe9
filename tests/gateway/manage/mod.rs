//! Management, pins and the audit log.
