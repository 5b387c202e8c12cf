"""Many apps as one.

Each list asks every `Member`, and joins their `Listing`s into a `Union`. The union that a caller last got is that
caller's route table. It only says where a name goes: no list is ever served from it.
"""
