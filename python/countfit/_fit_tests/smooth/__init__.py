"""The smooth test: is each feature NB at all? (Hawinkel et al. 2020)"""
