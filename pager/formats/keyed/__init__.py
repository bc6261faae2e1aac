"""What Gemini's, Bedrock's and Ollama's formats share: a key, and no `type`, says what a piece of a message is."""
