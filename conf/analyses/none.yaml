# Studies of a model's reasoning on a question benchmark: none.
{}
