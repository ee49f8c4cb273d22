"""Stereo pairs with their truth: public sets in their own layouts, our data sets and plain folders."""
