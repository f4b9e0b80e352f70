"""What a pod that we create needs, to be admitted and to behave like its original."""
