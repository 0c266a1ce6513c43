"""Writes IR for people to read."""

from manyenv.compiler.ir.nodes import Block, Function, Instruction, Module, Operand, Var


def format_module(module: Module) -> str:
    return "\n\n".join(map(format_function, module))


def format_function(function: Function) -> str:
    result = f" -> {function.result}" if function.result else ""
    lines = [f"{'export ' * function.exported}function {function.name}{result}"]
    for block in function.blocks():
        parameters = ", ".join(f"v{var.number}: {var.type}" for var in block.parameters)
        lines.append(f"  {_label(block)}({parameters}):" if parameters else f"  {_label(block)}:")
        lines += (f"    {format_instruction(instruction)}" for instruction in block.instructions)
    return "\n".join(lines)


def format_instruction(instruction: Instruction) -> str:
    op, detail, result = instruction.op, instruction.detail, instruction.result
    args = ", ".join(map(_operand, instruction.args))
    if op == "jump":
        return f"jump {_label(detail)}({args})" if args else f"jump {_label(detail)}"
    if op == "branch":
        return f"branch {args}, {_label(detail[0])}, {_label(detail[1])}"
    if op == "switch":
        cases = "".join(f"{value}: {_label(block)}, " for value, block in detail[1])
        return f"switch {args}, {cases}else: {_label(detail[0])}"
    text = f"{op if detail is None else f'{op}[{detail}]'} {args}".rstrip()
    return f"v{result.number}: {result.type} = {text}" if result else text


def _label(block: Block) -> str:
    return f"b{block.number}"


def _operand(operand: Operand) -> str:
    return f"v{operand.number}" if isinstance(operand, Var) else f"{operand.type} {operand.value}"
