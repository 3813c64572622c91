"""Context recognition: which situation is someone in, given what their phone has sensed so far?"""
