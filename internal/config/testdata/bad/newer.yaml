novelty: true
version: 2
