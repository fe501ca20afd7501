"""The table of engines. Each is imported only in the process that runs it."""

ENGINES = {
    "vllm": "evalplan.runner.engines.vllm_engine:VllmEngine",
    "transformers": "evalplan.runner.engines.transformers_engine:TransformersEngine",
    "openai": "evalplan.runner.engines.openai_engine:OpenAiEngine",
}
