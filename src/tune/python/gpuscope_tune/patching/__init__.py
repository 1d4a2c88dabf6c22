"""Edits the source of a program so that all else in it stays as it was, byte for byte."""
