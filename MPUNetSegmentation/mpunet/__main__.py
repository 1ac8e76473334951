from mpunet.command_line.arguments import run

run()
