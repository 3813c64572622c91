"""Pervasive context-aware recommendation: which app will someone open now?"""
