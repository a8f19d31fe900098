target_sources(longreach_models PRIVATE
  ../chat_template.cpp
  budget.cpp
  builtins.cpp
  expression_parser.cpp
  filters.cpp
  from_json.cpp
  interpreter.cpp
  lexer.cpp
  operators.cpp
  printing.cpp
  statement_parser.cpp
  strings.cpp
  text.cpp
  value.cpp)
