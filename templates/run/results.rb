# Writes down the result of each example for ctx. rspec loads this file through SPEC_OPTS.

folder = ENV.delete("CTX_RESULTS")
if folder
  owner = Process.pid
  at_exit do
    next unless Process.pid == owner

    require "json"
    results = RSpec.configuration.reporter.examples.map do |example|
      result = example.execution_result
      status = { passed: "passed", failed: "failed" }.fetch(result.status, "skipped")
      suite = example.example_group.metadata[:full_description]
      { name: example.description, suite: suite, status: status, message: result.exception.to_s.scrub }
    end
    results << { name: "outside of examples", suite: "", status: "unloadable" } if RSpec.world.non_example_failure
    File.write(File.join(folder, "#{owner}.jsonl"), results.map { |result| "#{JSON.generate(result)}\n" }.join)
  end
end
