//! Replicas that share a ledger.
