"""What arranges a page: layouts that mix content types. Nothing here imports torch."""
