"""The fields that providers define in messages and tools, by what they hold. Any other field is the caller's data."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# More of the provider's structure.
NESTED = _words("""
    acknowledged_safety_checks action actions annotations audio cache_control caller citations content custom
    definition environment error extra_content file function function_call google image_url images input_audio logprobs
    operation outcome output outputs path pending_safety_checks prompt_cache_breakpoint provider_specific_fields
    reasoning_details results source sources state_changes summary tabs thinking_blocks tool tool_calls tool_changes
    tool_references tools top_logprobs transformations video_url
""")
ARGUMENTS = _words("arguments input")
SCHEMAS = _words("input_schema output_schema parameters")

CALL_IDS = _words("call_id tool_call_id tool_use_id")
IDS = _words("approval_request_id caller_id container_id download_id file_id id tab_id tool_id video_id")
TOOL_NAMES = _words("mcp_server_name namespace server_label server_name tool_name toolset_name")
SEALS = _words("encrypted_content encrypted_index encrypted_stdout signature thought_signature thought_signatures")
ENCODED = _words("audio_url data file_data file_url image_url result url")

# One of a few words that the provider has chosen.
CHOICES = _words("button detail error_code execution file_type format media_type mode phase status ttl type")
THINKING_TYPES = ("thinking", "redacted_thinking")
ROLES = _words("assistant developer function system tool user")

# Numbers that a provider would refuse as strings.
MEASURES = _words("""
    bytes document_index end_block_index end_char_index end_index end_page_number exit_code height index logprob
    max_output_length new_lines new_start num_lines old_lines old_start return_code score scroll_x scroll_y
    search_result_index size_bytes start_block_index start_char_index start_index start_line start_page_number
    timeout_ms total_lines width x y
""")
BOUNDS = _words("""
    exclusiveMaximum exclusiveMinimum maxItems maxLength maxProperties maximum minItems minLength minProperties minimum
    multipleOf
""")

_OTHERS = _words("""
    approve attributes cited_text code command commands context defer_loading description diff document_title enabled
    env error_message filename is_error is_file_update keys lines logs message name page_age pattern queries query
    reason reasoning reasoning_content refusal retrieved_at revised_prompt role stderr stdout strict text thinking title
    token user working_directory
""")
KNOWN = _OTHERS.union(NESTED, ARGUMENTS, SCHEMAS, CALL_IDS, IDS, TOOL_NAMES, SEALS, ENCODED, CHOICES, MEASURES)
