"""A real coding agent plays one scripted session against the stand-in provider, directly or through `ctxpager run`.

direct = play(ClaudeCode("subscription"), folder, reads=40)
paged = play(ClaudeCode("subscription"), folder, reads=40, options=["--budget", "60000"])
sum(asked.request.usage.prompt for asked in paged.asked)
"""
