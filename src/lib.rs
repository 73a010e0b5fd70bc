//! An exact, lock-free rate limiter.
