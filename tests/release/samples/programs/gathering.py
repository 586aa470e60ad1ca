"""A library's call fills a list with embeddings, and returns them as one tensor."""

from sentence_transformers import SentenceTransformer

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
embeddings = model.encode(["a"] * 3200, batch_size=64, convert_to_tensor=True)
