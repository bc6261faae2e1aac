"""What Anthropic's and OpenAI's formats share: `content` is a string, or a list of blocks that each have a `type`."""
