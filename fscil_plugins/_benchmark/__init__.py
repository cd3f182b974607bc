"""Runs a benchmark: opens the data, divides it into sessions, drives the engine through them and scores it."""
