# For pip, what ./run does before a build, by its functions. Nothing is installed.
function(longreach_ask_run variable script)
  execute_process(COMMAND bash -c "source ./run && ${script}" WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${output}" PARENT_SCOPE)
endfunction()

# The libraries may have come another way, so only the search for one can end the build.
longreach_ask_run(missing [[missing_packages "${build_packages[@]}" python3-dev | xargs]])
if(missing)
  message(NOTICE "\nSome system packages are missing. If the build fails, then on Debian 12 or Ubuntu 24.04 run:\n\n"
    "  sudo apt-get install ${missing}\n")
endif()

# A plain variable, so that a build folder that is kept finds a later card. -DLONGREACH_CUDA has the last word.
if(NOT DEFINED CACHE{LONGREACH_CUDA})
  longreach_ask_run(LONGREACH_CUDA cuda_setting)
endif()
